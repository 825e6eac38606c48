"""The web app: pages and REST routes that present the engine's replies."""
