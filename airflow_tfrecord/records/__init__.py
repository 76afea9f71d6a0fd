"""The bytes of a record: the Example wire format and TFRecord framing."""
