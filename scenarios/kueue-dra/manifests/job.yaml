# Each pod gets a claim of its own, for one device.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: devices.example.com
---
apiVersion: batch/v1
kind: Job
metadata:
  name: claimant
  labels:
    kueue.x-k8s.io/queue-name: claims
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      resourceClaims:
        - name: gpu
          resourceClaimTemplateName: one-gpu
      containers:
        - name: train
          image: busybox:1.37
          # The driver names each device that it prepared in a variable. Without one, this exits.
          command: [sh, -c, 'case `set` in *GPU_DEVICE_[0-9]*) exec sleep 86400;; esac; exit 1']
          resources:
            claims:
              - name: gpu
