"""`daskelm.verify`, which shows its progress as a model's long calls do."""

from daskelm.persistence import verification
from daskelm.views.progress_bars import progress_bar

verify = progress_bar()(verification.verify)
