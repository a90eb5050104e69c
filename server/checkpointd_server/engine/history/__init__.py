"""The rules about checkpoints and threads that several calls share."""
