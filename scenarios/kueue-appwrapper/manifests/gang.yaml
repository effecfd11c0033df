# Two ordinary Jobs of 8 GPUs each, wrapped so that Kueue admits both or neither.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  components:
    - template:
        apiVersion: batch/v1
        kind: Job
        metadata:
          generateName: learner-
        spec:
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 1
              containers:
                - name: train
                  image: busybox:1.37
                  command: [sleep, "86400"]
                  resources:
                    limits:
                      nvidia.com/gpu: 8
    - template:
        apiVersion: batch/v1
        kind: Job
        metadata:
          generateName: sampler-
        spec:
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 1
              containers:
                - name: train
                  image: busybox:1.37
                  command: [sleep, "86400"]
                  resources:
                    limits:
                      nvidia.com/gpu: 8
