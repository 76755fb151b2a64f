"""Keeps as many pods as the work needs: processes on one machine, or Kubernetes pods."""

from controller.pool.keeper import keep_pool
from controller.pool.settings import PoolSettings

__all__ = ["PoolSettings", "keep_pool"]
