"""What every app uses: errors, input parsing, ids and encrypted fields."""
