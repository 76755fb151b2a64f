# Your own PostgreSQL, RabbitMQ and bucket, and controllers that can stand in for each other.
# Copy this file and put in your own names and ranges.
maxPods: 200
minIdle: 2

images:
  registry: registry.example.com/automation

controller:
  replicas: 3

database:
  urlSecretName: deskfleet-database
broker:
  urlSecretName: deskfleet-broker
files:
  s3:
    url: s3://example-bucket/deskfleet
    region: eu-west-1

networkPolicy:
  # The broker's subnet.
  privateRanges: [10.20.0.0/24]
