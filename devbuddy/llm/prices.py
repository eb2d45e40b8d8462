"""What a request cost, by the list prices that come with `genai-prices`. Nothing is fetched."""

from contextlib import suppress

from devbuddy import providers
from devbuddy.events import Used
from devbuddy.llm import ollama
from devbuddy.providers import GEMINI, LOCAL, OLLAMA, OPENAI


def cost(model: str, used: Used, openai_address: str = "") -> float | None:
    """In US dollars, or None if the price is unknown."""
    provider, name = providers.split(model)
    if provider == LOCAL.name:
        return 0
    if provider == OLLAMA.name:
        return None if ollama.in_cloud(name) else 0
    # It takes 0.3 s to import, so only whoever shows or limits money gets here.
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    seller = "google" if provider == GEMINI.name else provider
    if provider == OPENAI.name and openai_address:
        # An address that the table does not know is taken for a proxy.
        with suppress(LookupError):
            seller = get_snapshot().find_provider(None, None, openai_address).id
    usage = genai_prices.Usage(
        # Not every server counts cached tokens as a part of the input.
        input_tokens=max(used.input, used.cached + used.cache_written),
        cache_read_tokens=used.cached,
        cache_write_tokens=used.cache_written,
        output_tokens=used.output + used.thinking,
    )
    try:
        price = genai_prices.calc_price(usage, name.removeprefix("models/"), provider_id=seller)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)


def money(dollars: float) -> str:
    """Cents, and a further digit or two while there are few of them."""
    if 0 < dollars < 0.00005:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:,.2f}"
