"""What a client or a saver for any framework needs above the transport."""
