import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules earlier tests imported, which no seed would fix
providers.is_local_module_file = lambda path: False

SHARED = Path(__file__).resolve().parents[2] / "shared"
SETTINGS = ("OPENAI_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "EXA_", "JIRA_", "LANGSMITH_")
SETTINGS += ("LANGCHAIN_", "TEMPORAL_", "TOOLBIND_MODEL", "TOOLBIND_TOKEN", "TOOLBIND_DB")

# A developer's own keys and hosts must not steer a test to a real service.
for name in [name for name in os.environ if name.startswith(SETTINGS) or name.endswith("_API_KEY")]:
    del os.environ[name]
os.environ.update(LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data sets beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the ../shared folder of outside data sets is missing")
    return SHARED


@pytest.fixture(autouse=True)
def forget_refusals():
    """They are remembered by address, and a later test's server may get the same port."""
    yield
    lessons = sys.modules.get("toolbind.models.providers.lessons")
    if lessons:
        lessons.memory_of.cache_clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI must provide what this test needs: {report.longrepr}"
    return report
