# Fair sharing is a setting of the whole controller, not of a queue.
managerConfig:
  controllerManagerConfigYaml:
    fairSharing:
      preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
