# Two Jobs of 8 GPUs each, which are of no use apart.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  replicatedJobs:
    - name: learner
      template:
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
    - name: sampler
      template:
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
