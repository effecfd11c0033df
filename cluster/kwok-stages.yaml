# How a pod behaves on a fake node: as it would under a kubelet if its containers never exited.
# It holds its GPUs until it is deleted, a scenario finishes it, or its `gpulab.dev/duration` ends.
# The DRA driver's pods are left alone: they really run, and the supervisor reports on them.
#
# KWOK draws one of the stages that match, so no two of these match the same pod.

# KAI holds each shared GPU with a reservation pod, and binds no fraction until that pod has asked
# the driver which GPU it got, and written the answer on itself.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: reserve
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: ".spec.containers[0].name", operator: In, values: [resource-reservation]}
      - jq: {key: '.metadata.annotations["run.ai/reserve_for_gpu_index"]', operator: DoesNotExist}
  steps:
    - patch:
        root: metadata
        type: merge
        template: |
          annotations: {run.ai/reserve_for_gpu_index: "GPU-{{ .metadata.uid }}"}
---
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
      - jq:
          key: >-
            .spec.containers[0].name == "resource-reservation"
            and .metadata.annotations["run.ai/reserve_for_gpu_index"] == null
          operator: In
          values: ["false"]
  steps:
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
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: succeed
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Running]}
      - jq: {key: .status.startTime, operator: Exists}
      # KWOK would take what it cannot read for no delay. kube/times.py has the same forms.
      - jq:
          key: >-
            .metadata.annotations["gpulab.dev/duration"] // ""
            | test("^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$")
          operator: In
          values: ["true"]
  delay:
    # A moment, since a length would start anew at each edit of the pod. The start was rounded down.
    durationFrom:
      jq:
        expression: >-
          (.status.startTime | fromdate) + 1 + (
            .metadata.annotations["gpulab.dev/duration"]
            | [scan("([0-9.]+)(ms|s|m|h)") as [$number, $unit]
               | ($number | tonumber) * {ms: 0.001, s: 1, m: 60, h: 3600}[$unit]]
            | add
          ) | ceil | todate
  steps:
    - patch:
        subresource: status
        type: strategic
        # KWOK plays a delayed stage even if the pod no longer matches it. With the version, that
        # cannot turn a pod that has failed meanwhile into a success.
        template: |
          {{ $at := Now | Quote }}
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }} }
          status:
            phase: Succeeded
            conditions:
            - {type: ContainersReady, status: "False", reason: PodCompleted}
            - {type: Ready, status: "False", reason: PodCompleted}
            containerStatuses:
            {{ range .spec.containers }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: false, started: false, state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ $at }} } } }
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
      - jq:
          key: .metadata.annotations["gpulab.dev/ignores-sigterm"] == "true"
          operator: In
          values: ["false"]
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
# The same at the end of the grace period, when a kubelet would send SIGKILL.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: kill
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
      - jq:
          key: .metadata.annotations["gpulab.dev/ignores-sigterm"] == "true"
          operator: In
          values: ["true"]
  delay:
    # The deletion timestamp is the end of the grace period, rounded down.
    durationFrom:
      jq:
        expression: (.metadata.deletionTimestamp | fromdate) + 1 | todate
  steps:
    - patch:
        subresource: status
        type: strategic
        # With the version, this cannot reach a new pod that has taken the name meanwhile.
        template: |
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }} }
          status:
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
