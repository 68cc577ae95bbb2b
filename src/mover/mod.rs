//! The program that copies a volume. It knows nothing of Kubernetes.
