{{- if (.Values.networkPolicy).enabled -}}
{{- $namespace := list (dict "podSelector" dict) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "checkpointd.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "checkpointd.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  # The probes need no rule, since a pod's own node can always reach it.
  ingress:
    - ports: [{port: {{ .Values.ports.grpc }}}]
      from: {{ .Values.networkPolicy.clients | default $namespace | toJson }}
    - ports: [{port: {{ .Values.ports.metrics }}}]
      from: {{ .Values.networkPolicy.monitoring | default $namespace | toJson }}
    {{- if (.Values.console).enabled }}
    - ports: [{port: {{ .Values.console.port }}}]
      from: {{ .Values.networkPolicy.console | default $namespace | toJson }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
