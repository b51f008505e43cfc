"""What spans apps: submitting, training, releasing and erasing."""
