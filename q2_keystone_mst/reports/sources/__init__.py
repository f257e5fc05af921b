"""Reports on sources."""
