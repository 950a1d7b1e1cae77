// Package records cuts Azure's log batches into records, as slices of the bytes received.
package records

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
)

// Splitter validates all of a batch in one pass, and allocates nothing. It is for one goroutine.
type Splitter struct {
	decoder jsontext.Decoder
	// The decoder reads a Buffer in place, where it would copy from any other reader.
	input bytes.Buffer
	err   error
}

// rxhub does not refuse a repeated name either, and looking for one would cost much.
var options = jsontext.AllowDuplicateNames(true)

// Split calls take with each element of the member "records", and its "resourceId".
func (s *Splitter) Split(batch []byte, take func(key, record []byte)) error {
	s.input, s.err = *bytes.NewBuffer(batch), nil
	s.decoder.Reset(&s.input, options)
	for s.expect('{'); s.hasMoreBefore('}'); {
		if string(s.value()) != `"records"` {
			s.value()
			continue
		}
		for s.expect('['); s.hasMoreBefore(']'); {
			if key, start := s.record(); s.err == nil {
				take(key, batch[start:s.decoder.InputOffset()])
			}
		}
	}
	if _, err := s.decoder.ReadToken(); s.err == nil && err != io.EOF {
		return errors.New("there is more after the batch")
	}
	return s.err
}

func (s *Splitter) record() (key []byte, start int64) {
	s.expect('{')
	start = s.decoder.InputOffset() - 1
	for s.hasMoreBefore('}') {
		isKey := string(s.value()) == `"resourceId"`
		// ReadValue passes over a nested value faster than SkipValue does.
		if value := s.value(); isKey && s.err == nil {
			key, s.err = unquote(value)
		}
	}
	return key, start
}

func (s *Splitter) value() (value jsontext.Value) {
	if s.err == nil {
		value, s.err = s.decoder.ReadValue()
	}
	return value
}

func (s *Splitter) expect(kind jsontext.Kind) {
	if s.err != nil {
		return
	}
	var token jsontext.Token
	if token, s.err = s.decoder.ReadToken(); s.err == nil && token.Kind() != kind {
		s.err = errors.New("expected " + kind.String())
	}
}

// hasMoreBefore consumes the closing bracket when it comes to it.
func (s *Splitter) hasMoreBefore(closing jsontext.Kind) bool {
	if s.err == nil && s.decoder.PeekKind() != closing {
		return true
	}
	s.expect(closing)
	return false
}

func unquote(value jsontext.Value) ([]byte, error) {
	if value.Kind() == '"' && bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], nil
	}
	return jsontext.AppendUnquote(nil, value)
}
