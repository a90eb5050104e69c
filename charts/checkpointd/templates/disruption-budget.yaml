{{- if and .Values.podDisruptionBudget.enabled (or .Values.autoscaling.enabled (gt (include "checkpointd.replicas" . | int) 1)) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "checkpointd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  # While the database is down no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "checkpointd.selector" . | nindent 6 }}
{{- end }}
