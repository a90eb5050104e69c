"""The checkpointd server. All of it is private: run it with `checkpointd serve`."""
