# How a pod behaves on a fake node: as it would under a kubelet if its containers never exited.
# It holds its GPUs until it is deleted, or until a scenario finishes it. The DRA driver's pods
# are left alone: they really run, and the supervisor reports on them.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: start
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .metadata.namespace, operator: NotIn, values: [dra-example-driver]}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
  steps:
    # KAI holds each shared GPU with a reservation pod, and binds no fraction until that pod has
    # asked the driver which GPU it got, and written the answer on itself.
    - patch:
        root: metadata
        type: merge
        template: |
          {{ if eq (index .spec.containers 0).name "resource-reservation" }}
          annotations: {run.ai/reserve_for_gpu_index: "GPU-{{ .metadata.uid }}"}
          {{ else }}
          {}
          {{ end }}
    - patch:
        subresource: status
        root: status
        type: strategic
        # A readiness gate keeps a pod from being Ready, here as on a real node.
        template: |
          {{ $at := Now | Quote }}
          phase: Running
          startTime: {{ $at }}
          podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
          conditions:
          - {type: Initialized, status: "True", lastTransitionTime: {{ $at }} }
          - {type: ContainersReady, status: "True", lastTransitionTime: {{ $at }} }
          - {type: Ready, status: "{{ if .spec.readinessGates }}False{{ else }}True{{ end }}", lastTransitionTime: {{ $at }} }
          containerStatuses:
          {{ range .spec.containers }}
          - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: {{ $at }} } } }
          {{ end }}
---
# A kubelet gives a deleted pod a final phase before it lets go, and controllers count on that.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: stop
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          phase: Failed
          conditions:
          - {type: ContainersReady, status: "False"}
          - {type: Ready, status: "False"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: remove
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
      - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  steps:
    - delete: true
---
# KWOK manages no pods unless it has a stage for nodes. gpulab makes its nodes Ready itself, so
# this one only marks a node that someone else made with gpulab's label and no status.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-ready
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: .status.conditions, operator: DoesNotExist}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          conditions:
          - {type: Ready, status: "True", reason: Simulated}
