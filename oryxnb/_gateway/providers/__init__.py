"""The request and reply formats of each model provider.

To add a provider, write a file that defines a `base.Provider`, and list it in `protocols.PROVIDERS`.
"""
