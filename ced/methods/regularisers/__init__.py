"""Further loss terms, each with a section of the settings that switches it on."""
