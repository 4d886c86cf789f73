"""Publishing: the one way that a client's message enters a namespace, whatever its protocol."""

from broker.publishing.ingress import INJECTED, NO_MEMORY, NO_STORAGE, OVER_QUOTA, Ingress
