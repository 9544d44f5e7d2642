"""How much of a scene an attacker can recover, and designs that leave little."""
