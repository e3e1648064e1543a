apiVersion: v2
name: annals
description: Records every change to a Kubernetes cluster, who made it, and what it broke
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.28.0-0'
