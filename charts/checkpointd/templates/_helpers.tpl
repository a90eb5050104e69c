{{- define "checkpointd.name" -}}
{{- contains "checkpointd" .Release.Name | ternary .Release.Name (printf "%s-checkpointd" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "checkpointd.selector" -}}
app.kubernetes.io/name: checkpointd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "checkpointd.metadata" -}}
name: {{ include "checkpointd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "checkpointd.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "checkpointd.serviceAccount" -}}
{{- with .Values.serviceAccount -}}
{{- .name | default (.create | ternary (include "checkpointd.name" $) "") -}}
{{- end -}}
{{- end -}}

{{- define "checkpointd.replicas" -}}
{{- .Values.replicas | default (eq .Values.store.type "sqlite" | ternary 1 2) | int -}}
{{- end -}}

{{/* What the schema could refuse too, but not with a message that says what to do. */}}
{{- define "checkpointd.check" -}}
{{- with .Values -}}
{{- if eq .store.type "sqlite" -}}
  {{- if or (gt (int .replicas) 1) .autoscaling.enabled -}}
    {{- fail "SQLite takes one replica and no autoscaling: for more, set store.type to redis, mongo, postgres or mysql" -}}
  {{- end -}}
  {{- if .store.secret -}}
    {{- fail "store.secret is set, but store.type is sqlite: set it to redis, mongo, postgres or mysql" -}}
  {{- end -}}
{{- else if not .store.secret -}}
  {{- fail "set store.secret to the Secret that holds the database's URL" -}}
{{- end -}}
{{- if and .tls.clientCaSecret (not .tls.secret) -}}
  {{- fail "tls.clientCaSecret needs tls.secret" -}}
{{- end -}}
{{- if and (.console).enabled .tls.clientCaSecret -}}
  {{- fail "the console would let people in without a client certificate: turn off console.enabled, and run `checkpointd console` with one" -}}
{{- end -}}
{{- if not (or .tokens.secret .tls.clientCaSecret .allowAnonymous) -}}
  {{- fail "anyone could read and delete every thread: set tokens.secret or tls.clientCaSecret, or else allowAnonymous" -}}
{{- end -}}
{{- if and .allowAnonymous .tokens.secret -}}
  {{- fail "allowAnonymous has no effect with tokens: also set tokens.secret to an empty string" -}}
{{- end -}}
{{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) -}}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- end -}}
{{- end -}}
{{- end -}}
