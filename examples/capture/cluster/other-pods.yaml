apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-27T13:37:59Z'
  labels:
    pod-template-hash: f574b6bf6
  name: kueue-controller-manager-f574b6bf6-4rp4g
  namespace: kueue-system
  ownerReferences:
  - apiVersion: apps/v1
    blockOwnerDeletion: true
    controller: true
    kind: ReplicaSet
    name: kueue-controller-manager-f574b6bf6
    uid: 3cadd696-1cbf-416e-95f3-d2d14ae414dc
  uid: dc4e1fd1-d7d5-49f0-a630-bc4938a44382
spec:
  containers:
  - image: digest:363ea8fd236edd9a
    name: manager
    ports:
    - containerPort: 8082
      protocol: TCP
    - containerPort: 9443
      protocol: TCP
    - containerPort: 8443
      protocol: TCP
    resources:
      limits:
        cpu: '2'
        memory: 512Mi
      requests:
        cpu: 100m
        memory: 128Mi
  nodeName: control-plane
  nodeSelector:
    gpulab.dev/host: 'true'
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  terminationGracePeriodSeconds: 10
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  phase: Running
