"""The publishers that a recipe can name."""

from ims.builders.published.publisher import Publisher
from ims.builders.published.rust import RustPublisher
from ims.builders.published.swift import SwiftPublisher

PUBLISHERS: dict[str, type[Publisher]] = {"rust": RustPublisher, "swift": SwiftPublisher}
