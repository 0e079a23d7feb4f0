{{- define "parley.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{ $name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "parley.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "parley.metadata" -}}
name: {{ include "parley.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "parley.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* The ports that clients use. Each is set by the flag --NAME-port. */ -}}
{{- define "parley.ports" -}}
http: 8000
grpc: 8001
{{- if .Values.service.vosk }}
vosk: 2700
{{- end }}
{{- if .Values.service.wyoming }}
wyoming: 10300
{{- end }}
{{- end }}
