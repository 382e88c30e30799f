name: remit
version: "1"
description: Asks remit about every tool call before it runs. `remit unprotect hermes` removes it.
