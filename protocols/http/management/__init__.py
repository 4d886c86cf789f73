"""RabbitMQ's management API, under `/api`, as a translation onto the core's calls."""

from protocols.http.management.api import DESCRIBED, ManagementApi, serves
from protocols.http.management.errors import problem_of

__all__ = ["DESCRIBED", "ManagementApi", "problem_of", "serves"]
