"""Task modules that real Celery and Dramatiq workers run. The environment names their broker."""
