apiVersion: v2
name: parley
description: A server for live speech recognition and language-model sessions
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
