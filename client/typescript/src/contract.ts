export * from "./generated/checkpointd/v1/checkpointd_pb.js";
