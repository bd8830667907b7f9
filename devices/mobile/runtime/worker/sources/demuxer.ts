/** The used part of Mediabunny. It is built as a separate script, which is loaded only to read a file. */

export { BlobSource, Input, MATROSKA, MP4, QTFF, VideoSampleSink, WEBM } from "mediabunny";
