apiVersion: v2
name: roomhub
description: A room server for AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
annotations:
  artifacthub.io/license: MIT OR Apache-2.0
