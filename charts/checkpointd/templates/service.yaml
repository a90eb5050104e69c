apiVersion: v1
kind: Service
metadata:
  {{- include "checkpointd.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "checkpointd.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.ports.grpc }}
      targetPort: grpc
      appProtocol: {{ empty .Values.tls.secret | ternary "grpc" "tls" }}
    - name: metrics
      port: {{ .Values.ports.metrics }}
      targetPort: metrics
    {{- if (.Values.console).enabled }}
    - name: console
      port: {{ .Values.console.port }}
      targetPort: console
      appProtocol: http
    {{- end }}
