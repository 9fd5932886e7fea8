"""A model behind a URL, with the key and the headers that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from strop.base.errors import StropError
from strop.base.text import compute_hash
from strop.models.providers.error_classification import ErrorClassifier


@dataclass(frozen=True)
class Service:
    provider: str  # the prefix of the model's name
    model: str
    url: str  # empty where the provider's SDK derives it from the region
    key: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    timeout: float  # seconds for one request

    @property
    def identity(self) -> str:
        """Includes the headers, since one can select the model behind a gateway."""
        name = f"{self.url.rstrip('/') or self.provider} {self.model}"
        return f"{name} {compute_hash(sorted(self.headers.items()))}" if self.headers else name

    def create_error_classifier(self) -> ErrorClassifier:
        """Returns a classifier that redacts this service's key and header values."""
        words = (word for value in self.headers.values() for word in (value, *value.split()))
        endpoint_name = f"{self.model} at {urlsplit(self.url).netloc or self.provider}"
        return ErrorClassifier(endpoint_name, [self.key, *words], self.timeout)


class ResponsesRequiredError(StropError):
    """The server accepts this request only through OpenAI's Responses protocol."""
