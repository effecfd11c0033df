image:
  repository: example.com/kube-scheduler
profile: second-scheduler
