apiVersion: v2
name: annals
description: Records every change to a Kubernetes cluster, who made it, and what it broke
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.28.0-0'
