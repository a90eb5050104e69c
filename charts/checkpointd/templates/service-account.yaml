{{- if (.Values.serviceAccount).create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $own := dict "name" (include "checkpointd.serviceAccount" .) "annotations" .Values.serviceAccount.annotations }}
  {{- merge $own (include "checkpointd.metadata" . | fromYaml) | toYaml | nindent 2 }}
{{- end }}
