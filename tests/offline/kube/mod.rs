//! How Kubernetes objects are decoded.

mod wire;
