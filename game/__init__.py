"""Flappy Bird: its rules, its pictures and the ways to play it. Nothing here knows about learning."""
