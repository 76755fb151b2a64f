"""Hands the addresses of tasks to idle pods, through RabbitMQ or directly."""
