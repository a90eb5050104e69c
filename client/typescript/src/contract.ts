export * from "./generated/checkpointd/v1/checkpointd_pb.js";
export * from "./generated/checkpointd/v1/memory_pb.js";
