apiVersion: v2
name: checkpointd
description: A checkpoint store for agent graphs
type: application
version: 0.2.0
appVersion: 0.2.0
# gRPC probes
kubeVersion: ">=1.27.0-0"
