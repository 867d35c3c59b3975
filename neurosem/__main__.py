"""``python -m neurosem``."""

from neurosem.app.cli import main

raise SystemExit(main())
