"""KAI Scheduler: a pod scheduler with queues and gangs. Run:ai is built on it."""
