<ASAP_Annotations><Annotations><Annotation Name="a" Type="Polygon" PartOfGroup="Tumor"><Coordinates><Coordinate Order="0" X="64" Y="64"/>
<Coordinate Order="1" X="192" Y="64"/>
<Coordinate Order="2" X="192" Y="128"/>
<Coordinate Order="3" X="64" Y="128"/>
</Coordinates></Annotation></Annotations></ASAP_Annotations>