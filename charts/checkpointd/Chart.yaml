apiVersion: v2
name: checkpointd
description: A checkpoint store for agent graphs
type: application
version: 0.1.0
appVersion: 0.1.0
# gRPC probes
kubeVersion: ">=1.27.0-0"
