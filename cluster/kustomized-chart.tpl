{{- /*
The one template of a chart that gpulab makes from a kustomization. Its values:
  image      repository and tag of the Deployment's container
  container  more fields for that container
  patches    from Kind/name to fields that are merged into that object
*/}}
{{- range $key, $object := .Files.Get "objects.json" | fromJson }}
{{- if eq $object.kind "Deployment" }}
{{- $image := dict "image" (printf "%s:%s" $.Values.image.repository $.Values.image.tag) }}
{{- $_ := mergeOverwrite (first $object.spec.template.spec.containers) $image ($.Values.container | default dict) }}
{{- end }}
---
{{ mergeOverwrite $object (get ($.Values.patches | default dict) $key | default dict) | toYaml }}
{{- end }}
