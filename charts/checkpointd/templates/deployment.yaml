{{- include "checkpointd.check" . -}}
{{- $sqlite := eq .Values.store.type "sqlite" -}}
{{- $secrets := dict "tokens" .Values.tokens.secret "keys" .Values.keys.secret "tls" .Values.tls.secret "client-ca" .Values.tls.clientCaSecret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "checkpointd.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ include "checkpointd.replicas" . }}
  {{- end }}
  strategy:
    {{- if $sqlite }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- include "checkpointd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "checkpointd.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- with include "checkpointd.serviceAccount" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: {{ (.Values.serviceAccount).automountToken | default false }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # They would add variables named CHECKPOINTD_*, which is where flags come from.
      enableServiceLinks: false
      # The pause before the signal, 20 s of drain, and the last telemetry.
      terminationGracePeriodSeconds: 35
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- $byNode := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      {{- $ownPods := dict "labelSelector" (dict "matchLabels" (include "checkpointd.selector" . | fromYaml)) }}
      {{- with .Values.topologySpreadConstraints | default ($sqlite | ternary list (list $byNode)) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ hasKey . "labelSelector" | ternary . (merge (dict) . $ownPods) | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: checkpointd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - "--listen={{ .Values.bindAddress }}:{{ .Values.ports.grpc }}"
            - "--health={{ .Values.bindAddress }}:{{ .Values.ports.health }}"
            - "--metrics={{ .Values.bindAddress }}:{{ .Values.ports.metrics }}"
            - --log-format=json
            {{- if .Values.tokens.secret }}
            - --tokens=/etc/checkpointd/tokens/{{ .Values.tokens.key }}
            {{- end }}
            {{- if .Values.keys.secret }}
            - --keys=/etc/checkpointd/keys/{{ .Values.keys.key }}
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/checkpointd/tls/tls.crt
            - --tls-key=/etc/checkpointd/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecret }}
            - --tls-client-ca=/etc/checkpointd/client-ca/ca.crt
            {{- end }}
            {{- if .Values.allowAnonymous }}
            - --allow-anonymous
            {{- end }}
            {{- if (.Values.console).enabled }}
            - "--console={{ .Values.bindAddress }}:{{ .Values.console.port }}"
            {{- range .Values.console.hosts }}
            - {{ printf "--allow-host=%s" . | toJson }}
            {{- end }}
            {{- end }}
            {{- range $name, $value := .Values.server }}
            {{- if $value }}
            - --{{ kebabcase $name }}{{ if kindIs "string" $value }}={{ $value }}{{ else if not (kindIs "bool" $value) }}={{ int64 $value }}{{ end }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: CHECKPOINTD_STORE
              {{- if $sqlite }}
              value: sqlite:////data/checkpointd.db
              {{- else }}
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.store.secret | quote }}
                  key: {{ .Values.store.key | quote }}
              {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := .Values.ports }}
            - name: {{ $name }}
              containerPort: {{ $port }}
            {{- end }}
            {{- if (.Values.console).enabled }}
            - name: console
              containerPort: {{ .Values.console.port }}
            {{- end }}
          startupProbe:
            grpc: {port: {{ .Values.ports.health }}, service: liveness}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            grpc: {port: {{ .Values.ports.health }}, service: liveness}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: {port: {{ .Values.ports.health }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if not $sqlite }}
          lifecycle:
            preStop:
              # Goes on serving while the pod's address leaves the Service.
              exec:
                command: [sleep, "5"]
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $sqlite }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/checkpointd/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $sqlite }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "checkpointd.name" .) | quote }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret:
            secretName: {{ $secret | quote }}
        {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
