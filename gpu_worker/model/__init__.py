"""Loading a base model, rendering chats, the steering operation and the artifact format."""
